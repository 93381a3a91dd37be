"""Training and external validation, from users' tables to the output directory."""
