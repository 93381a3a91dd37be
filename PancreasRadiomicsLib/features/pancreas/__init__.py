"""The feature classes of the pancreas papers, and measurements of cysts, ducts and the gland."""
