"""Run the command line as `python -m scadroit`."""

from scadroit.cli import main

if __name__ == "__main__":
    main(prog_name="scadroit")
