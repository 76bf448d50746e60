"""Suite files, validated and expanded into trials."""
