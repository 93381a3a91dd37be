"""Follow-up: registration of visits, lesion matching, growth rates and delta features."""
