"""Model calls: asking a seat for an answer, with retries, repair and fallback, and parsing the reply."""
