"""The web console: pages that the daemon renders, whose buttons call the JSON API."""
