site_name: gaussmix
theme: readthedocs
nav:
  - Start: index.md
  - tutorial.md
  - Mixtures:
      - groups.md
      - columns.md
      - fitting.md
      - choosing.md
      - real-data.md
      - imputing.md
      - symptoms.md
      - scale.md
  - Jobs:
      - tables.md
      - latent-classes.md
      - plots.md
      - images.md
      - video.md
      - distribution.md
      - risk.md
      - anomalies.md
      - classification.md
      - sequences.md
      - matlab.md
      - migrating.md
  - Reference:
      - api.md
      - commands.md
      - model-format.md
      - limits.md
      - method.md
      - performance.md
      - architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            # The second line names what the library's own modules call on an estimator.
            filters:
              - "!^_"
              - "!^(adopt|holding|pinned|for_resamples|with_columns_of|compare_models|opened|rows_of|block_of|used_rows|as_input|draw_cells|completed|surprises|whole|generator|join|fitted_?|result_|labelled_|roots|line|document|from_document|to_state|restore|matlab_variables)$"
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
