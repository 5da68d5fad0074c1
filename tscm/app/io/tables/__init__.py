"""Table files: text, workbooks and Parquet."""
