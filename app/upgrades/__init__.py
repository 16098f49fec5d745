"""What migrations ask of the application. A released one is never edited, so these signatures must stay."""
