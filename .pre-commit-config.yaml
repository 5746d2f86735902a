# The hooks use the tools of the active environment, so their versions are those of the `dev` group.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy --strict
        language: system
        files: ^reference/
        pass_filenames: false
      - id: lint-imports
        name: import-linter
        entry: lint-imports
        language: system
        files: ^reference/
        pass_filenames: false
