# yaml-language-server: $schema=.schemas/settings.json
# The workspace's settings. All are optional; these are the defaults.
limits:
  runs_per_minute: 6000    # past this a flow pauses itself, since it probably loops
  failures_in_a_row: 100   # and likewise past this
retention:
  completed: 7d
  failed: 30d
