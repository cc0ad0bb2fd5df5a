site_name: cfgraph
strict: true
theme: readthedocs
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Tasks:
      - ratings.md
      - bounds.md
      - plugins.md
      - mailing.md
      - lift.md
      - live.md
      - evaluating.md
      - production.md
      - pipelines.md
  - Reference:
      - files.md
      - floors.md
      - learners.md
      - cli.md
      - api.md
      - benchmarks.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            filters: ["!^_"]
