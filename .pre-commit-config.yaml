# The hooks use the project's own environment, so that they agree with CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ./run --group lint ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ./run --group lint ruff format --force-exclude
        language: system
        types_or: [python, jupyter, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: ./run --group lint mypy
        language: system
        files: ^src/.*\.py$
        pass_filenames: false
