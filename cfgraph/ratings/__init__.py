"""Files, frames and matrices become one validated `Ratings`. Raw ids end here."""
