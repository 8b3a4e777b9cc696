# Run BisqueRNA on the tables that r_agreement.py wrote into the working directory.
read <- function(name) read.csv(name, row.names = 1, check.names = FALSE)

labels <- Biobase::AnnotatedDataFrame(read("labels.csv"))
cells <- Biobase::ExpressionSet(as.matrix(read("cells.csv")), phenoData = labels)
bulk <- Biobase::ExpressionSet(as.matrix(read("bulk.csv")))
result <- BisqueRNA::ReferenceBasedDecomposition(
  bulk, cells, markers = NULL, cell.types = "cell_type", subject.names = "donor", use.overlap = FALSE
)
write.csv(t(result$bulk.props), "proportions.csv")
