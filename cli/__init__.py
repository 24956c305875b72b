"""The fuseway command."""
