"""Creates a marketplace (`init`), creates a skill (`new`) and imports skills (`import`)."""
