"""Edits a flow as text, so that all but the edited lines stay as they were written."""
