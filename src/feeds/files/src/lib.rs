//! Market files and tables in, CSV and Parquet out.
