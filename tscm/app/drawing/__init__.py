"""What the plots and the report share: layout, style, rules and responses."""
