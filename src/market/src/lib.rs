//! Order reconstruction, capital flow and order books.
