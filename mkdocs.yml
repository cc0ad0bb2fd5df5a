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
      - mailing.md
      - lift.md
      - carts.md
      - ratings.md
      - ask.md
      - evaluating.md
      - production.md
      - live.md
      - plugins.md
      - pipelines.md
  - Reference:
      - glossary.md
      - files.md
      - orders.md
      - merchandising.md
      - floors.md
      - guarantees.md
      - learners.md
      - scale.md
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
