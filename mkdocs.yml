site_name: tscm
site_description: Tree-structured causal models on mixed tables
theme: readthedocs
use_directory_urls: false # the built site also opens from a folder
validation:
  anchors: warn
  omitted_files: warn
hooks: [docs/api_hook.py]
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            separate_signature: true
            merge_init_into_class: true
            docstring_options: { warnings: false }
nav:
  - index.md
  - Finding a graph:
      - tables.md
      - missing.md
      - series.md
      - knowledge.md
      - trust.md
      - direction.md
      - effects.md
      - plots.md
      - graph-files.md
      - command-line.md
  - Models:
      - models.md
      - queries.md
      - latent.md
      - samples.md
      - saving.md
      - extending.md
      - rungs.md
  - Background:
      - method.md
      - benchmarks.md
      - paper-preset.md
      - reproduction.md
      - architecture.md
  - api.md
