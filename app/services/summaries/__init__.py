"""Writing summaries: `jobs` claims the one that is due, `summarizer` calls the model, `worker` runs both."""
