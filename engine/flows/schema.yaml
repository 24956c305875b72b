# What each key means, for the JSON Schemas and for docs/reference/. After a change, run bin/reference.
#
# Each section but `shared` is named after its model. A key that has a `Field(description=...)`, or a step that has
# a docstring, needs no entry.
#
# A name is the path that a user writes, without list positions. `if + then` is the key `then` beside `if`, and `*`
# stands for anything; an exact name wins over one with `*`. Keys that several places share are named by the first.
# Bounds and defaults are added from the models, so give a default here only if no field holds it as it is written.

shared:
  limits.runs_per_minute: "Limits how many runs of a flow start in a sliding minute. Past it the flow pauses itself, or is slowed under `overflow: wait`."
  limits.failures_in_a_row: Pauses a flow after this many failed runs in a row. Only a completed run ends the streak.
  limits.concurrent_runs: Limits how many runs of a flow execute at once; more wait, in order. A parked run holds no slot.
  limits.waiting_runs: Limits how many messages wait to start in one flow. The flow's `overflow` says what happens to more.
  limits.backlog: Limits how many messages wait to start, or for a server, in all flows together. Past it outside input gets 429, and inside messages become dead letters.
  limits.fan_out: Limits how many messages one step sends in one run, over all its loop turns. The step's `overflow` says what happens to more.
  limits.message_size: Limits the size of a message. A larger one gets 413 over HTTP, and fails a step that sends it with `msg_too_big`.
  limits.hops: Limits how many `emit`, `run_flow` or `status` hops a message may be from the first. One that is further is not delivered.
  limits.steps_per_run: Limits how many steps a run executes. The next fails the run with `step_limit`, which `try` cannot catch.
  limits.call_attempts: Caps the attempts that a call's `retry` makes.
  limits.duplicate_window: Sets how long a device's message is remembered. One that comes again in that time is acknowledged and starts no run.
  limits.max_age: Limits how long a message waits for its first start before it becomes a dead letter. Time in a pause or waiting for a pace does not count.
  limits.device_commands_per_minute: Limits the commands that all flows send to one device in a minute, and the messages that they publish on one topic. Past it the step fails with `limit`.
  limits.notification_window: Makes `notify` skip a member who has had the same text within this time.
  limits.breaker_failures: Opens a step's circuit breaker for a server after this many failed calls in a row.
  limits.breaker_pause: Sets how long a circuit breaker first stays open before it lets one call probe the server.
  limits.dead_letters: Limits how many dead letters are kept. Past it the oldest are evicted.

Flow:
  "on.*.retry": Tries the fetch again after a failure that may pass, as a call's `retry` does.
  name: Names the flow with letters and digits, and `- _ . :` or spaces between them. By default it is the file's name.
  description: Says what the flow is for. It has no effect on a run.
  "on": Lists the triggers that start the flow. Any flow can also be started with `fuseway trigger`.
  input: Gives a JSON Schema for the input. A sender whose input does not fit gets 422, and a message from a broker or another flow becomes a dead letter.
  steps: Lists the steps, which execute in order.
  limits: Changes the guards' limits for this flow. A limit that is left out has the workspace's value, or else its default.
  root: Marks a flow that stores devices' data. It never pauses itself for a guard, and is exempt from `concurrent_runs` and `waiting_runs`.
  key: Gives an expression over `input` and `trigger`. Runs with an equal key execute one at a time, in order of arrival.
  labels: Gives each run labels by which it can be found, as a map of names to values that may read `input` and `trigger`.
  batch: Gathers the flow's messages on disk, and starts one run with the list of them as `input`.
  batch.size: Closes a batch when it holds this many messages. It closes sooner if it would pass 8MiB.
  batch.within: Closes a batch this long after its first message came.
  batch.by: Gives an expression over one message's `input` and `trigger`. Only messages with an equal value share a batch.
  rate: Spaces the starts of runs evenly, at a pace such as `60/m` or `5/10s`.
  overflow: Says what happens in a burst, where `drop` makes the oldest waiting message a dead letter, `reject` answers 429 and `wait` keeps them all. The workspace's setting replaces the default.
  on_outage: Says whether calls to a server that is down `fail`, or `wait` until it is back. The workspace's setting replaces the default.
  timeout: Limits how long a run may take from its first start, with its waits, before it fails with `run_timeout`. By default there is no limit.
  record: Says what a completed run keeps, where `errors` leaves out the steps' data and `minimal` the input too. Other runs keep everything.
  expect_every: Raises the alert `flow_silent` when the flow has had no message for this long.
  sealed: Keeps the flow's insides private. A caught failure has a generic message, and only members who may manage see its definition and data.
  host: Names the one host of a cluster that runs this flow.
  durability: Says whether the flow's work is kept on one host (`local`), or also in JetStream so that another host can take it over (`replicated`). The workspace's setting replaces the default.
  creator: Names the member who is told of a failed run. By default it is whoever first deployed the flow.
  on_failure: Says how the creator is told of a failed run. If the inbox is chosen it gets every failure, but at most one email an hour is sent about a flow.

  on.webhook: Starts a run for each `POST /hooks/FLOW`.
  on.webhook.auth: "Names the one scheme that senders are checked by. A host that listens beyond loopback needs one, or `auth: none`."
  on.webhook.auth.bearer: "Gives the token that a sender must send as `Authorization: Bearer TOKEN`. Write it as `secrets.NAME` to keep it out of the file."
  on.webhook.auth.standard: Gives the secret of a Standard Webhooks signature, which is `whsec_` followed by base64.
  on.webhook.auth.github: Gives the secret of GitHub's `X-Hub-Signature-256`, as it was entered at GitHub.
  on.webhook.auth.stripe: Gives the endpoint's signing secret for `Stripe-Signature`, with its `whsec_`.
  on.webhook.auth.hmac: Checks an HMAC of the body, for a sender that has no scheme of its own here.
  on.webhook.auth.hmac.header: Names the header that holds the signature.
  on.webhook.auth.hmac.secret: Gives the key, as text or `secrets.NAME`.
  on.webhook.auth.hmac.algorithm: Names the hash.
  on.webhook.auth.hmac.encoding: Says how the signature is written.
  on.webhook.auth.hmac.prefix: Gives the text that stands before the signature, such as `sha256=`.
  on.webhook.auth.header: Checks that a header holds a fixed secret. That header is never stored.
  on.webhook.auth.header.name: Names the header, such as `X-Api-Key`.
  on.webhook.auth.header.secret: Gives the header's whole value, as text or `secrets.NAME`.
  on.webhook.auth.basic: Checks a user's name and password, sent by HTTP basic authentication.
  on.webhook.auth.basic.username: Gives the user's name, as text or `secrets.NAME`.
  on.webhook.auth.basic.password: Gives the password, as text or `secrets.NAME`.
  on.webhook.auth.slack: Gives the signing secret of a Slack app.
  on.webhook.auth.shopify: Gives the client secret of a Shopify app, or the key that a shop's webhook settings show.
  on.webhook.auth.twilio: Gives the auth token of a Twilio account. Twilio signs the URL too, so set `public_url`.
  on.webhook.auth.zoom: Gives the secret token of a Zoom app.
  on.webhook.auth.meta: Checks webhooks from WhatsApp, Messenger, Instagram and Facebook.
  on.webhook.auth.meta.secret: Gives the app secret, which signs each delivery.
  on.webhook.auth.meta.verify_token: Gives the verify token that was entered at Meta, which the handshake must hold.
  on.webhook.auth.gitlab: Gives the secret token that GitLab sends as `X-Gitlab-Token`.
  on.webhook.auth.graph: Gives the `clientState` of a Microsoft Graph subscription. It is taken out of the input.
  on.webhook.methods: Lists the HTTP methods that start a run. The run finds its own in `trigger.method`.
  on.webhook.keep_headers: Lists headers to keep in `trigger.headers` though their names look like those of credentials.
  on.webhook.charset: Names the charset of the query, and of a body that names none, such as `windows-1252`.
  on.webhook.identity: Says what makes two messages the same, so that a repeat starts no run. It is an expression such as `input.order_id`, or `payload` for the whole body; by default the delivery id or `Idempotency-Key` is used.
  on.webhook.timeout: Limits how long a sender waits for the step `respond`. After that it gets 202, and the run goes on.
  on.event: Names an event, or a list of them. Each `emit` of that name starts a run, and so does `POST /api/events/NAME`.
  on.schedule: Starts a run at each tick of a schedule, or of a list of them. Text is short for `cron`.
  on.schedule.cron: Gives the minute, hour, day of month, month and weekday, or an alias such as `@daily`; a sixth field, in front, is the second. Give either this or `every`.
  on.schedule.timezone: Names the time zone of `cron`, such as `Europe/Berlin`.
  on.schedule.every: Gives the elapsed time between ticks. On a single host the first tick comes one interval after the deploy.
  on.schedule.overlap: Says whether a tick is skipped or queued while the run of this schedule's last tick has not ended.
  on.device: Starts a run for each message from a device, over HTTP or MQTT. It may be a list, and text is short for `match`.
  on.device.auth: Checks senders over HTTP, as a webhook's `auth` does. The broker checks senders over MQTT.
  on.device.identity: Says what makes two messages of a device the same, as an expression or `payload` for equal bytes. By default the id is `Idempotency-Key`, the MQTT property `message-id` or the body's `message_id`.
  on.device.keep_headers: Lists headers to keep in `trigger.headers` though their names look like those of credentials.
  on.device.charset: Names the charset of a message over HTTP that names none.
  on.device.match: Gives a pattern for the device's name, such as `bed-*`.
  on.device.topic: Gives the MQTT topic filter. Its first `+` is the device's name.
  on.device.retained: Lets the broker's retained messages start runs, with `trigger.retained` set.
  on.timer: Starts a run when one of this flow's named timers comes due. It is a name, a pattern such as `quiet-*`, or a list of them.
  on.status: Starts a run when the text of a `status` step changes or is first published. It may be a list.
  on.status.flow: Names the flow that has the `status` step.
  on.status.step: Gives the `id` of that step.
  on.failure: Starts a run for each run of another flow that ends as failed, with `{flow, id, error}` as `input`. It may be a list.
  on.failure.flow: Gives the name of the flow, or a pattern such as `billing-*`.

Step:
  "* + id": Names the step, and must be unique in its flow. Later steps read its output as `steps.ID`.
  "* + description": Says what the step is for. It has no effect on a run.
  "* + undo": Lists the steps that take this one back, if it has finished and then the run fails or a `try` around it catches. They see `steps` and `vars` as this step left them, its output as `undo.output`, and the failure as `undo.error`.
  "*.timeout": Limits how long one attempt at the call may take.
  "*.retry": Tries the call again after a failure that may pass, such as a timeout, a failed connection, 408, 429, 5xx or a Python exception. A number is short for `attempts`, and without this key the call is tried once.
  "*.retry.attempts": Sets how many attempts are made, counting the first. The limit `call_attempts` caps it.
  "*.retry.delay": Sets the wait before the second attempt. It doubles each time until it reaches an hour, has up to a quarter added, and is never shorter than the server's `Retry-After`.

  set: Sets variables, which later steps read as `vars.NAME`. Each value sees `vars` as they were before the step.

  if: Gives a condition, and follows `then` if it holds and `else` if not. The output is that branch's last output.
  if + then: Lists the steps to follow when the condition holds.
  if + else: Lists the steps to follow when it does not.

  for: Gives a list, and takes one turn for each item. The output is the list of each turn's last output.
  for + as: Names the item inside the loop.
  for + concurrency: Takes up to this many turns at once, each on its own copy of `vars`. By default the turns go one after another.
  while: Gives a condition, and takes turns for as long as it holds. The output is the list of each turn's last output.
  "* + do": Lists the steps of one turn, in which `loop.index` counts from 1.
  "* + max_turns": Limits the turns. A loop that needs more fails with `loop_limit`.
  break: Ends the loop around it. It needs no value.
  continue: Ends this turn of the loop around it. It needs no value.

  parallel: Maps names to lists of steps, and executes them all at once, each on its own copy of `vars`. The output maps each name to its branch's last output.
  try: Lists steps, and catches a failure among them. The output is `{failed, error, output}`, and variables and outputs made inside do not leave it.
  jump: Goes on at the step with this `id`, in this list or one around it.
  return: Completes the run, with this value as its output.
  continue_as_new: Begins the run again from its first step, on the flow's current version, with an empty journal. It keeps its id, key, labels and signals.
  continue_as_new.input: Gives the next round's `input`, which must fit `message_size` and the flow's `input`.
  fail: Fails with the code `failed_by_flow` and this message.

  wait: Parks the run, which then holds no worker or slot. Give one of `duration`, `until` and `signal`; a duration alone is short for the first.
  wait.duration: Says how long to wait, such as `10m`.
  wait.until: Gives the time to wait for, in RFC 3339 or as seconds since 1970. A time with no offset is UTC.
  wait.signal: Names the signal to wait for. The output is `{data, timed_out}`.
  wait.timeout: Ends the wait for a signal after this long, with `timed_out` set. By default there is no limit.

  http: Calls a server, and gives `{status, headers, body, links}`. Text is short for `url`.
  http.url: Gives the URL. An expression that opens it is taken as a base, and every other is percent-encoded.
  http.method: Gives the HTTP method, which is GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS. By default it is POST with a body, and GET without one.
  http.query: Maps names to the values of the query. A list repeats its name, and null is left out.
  http.headers: Maps names to the values of the request's headers. Null is left out.
  http.json: Sends this value as a JSON body. Give at most one of `json`, `form`, `body`, `bytes` and `multipart`.
  http.form: Sends this map as a URL-encoded form.
  http.body: Sends this text as the body. A map or a list is sent as `json` is.
  http.ok: Lists the statuses besides 2xx that are no failure.
  http.max_response: Limits the size of the reply's body. It may pass 16MiB only with `save_to`, where it is 4GiB by default.
  http.auth: Signs in with one of `basic` and `oauth2`. A fixed token goes in `headers` instead.
  http.auth.basic: Sends a user's name and password by HTTP basic authentication.
  http.auth.basic.username: Gives the user's name, which cannot hold a colon.
  http.auth.basic.password: Gives the password, as text or `secrets.NAME`. By default it is empty.
  http.auth.oauth2: Gets a token by the OAuth 2 client credentials grant, and renews it when needed.
  http.auth.oauth2.token_url: Gives the URL that issues tokens.
  http.auth.oauth2.client_id: Gives the client's id, as text or `secrets.NAME`.
  http.auth.oauth2.client_secret: Gives the client's secret, as text or `secrets.NAME`.
  http.auth.oauth2.scope: Gives the scopes to ask for, as text or a list.
  http.auth.oauth2.audience: Gives the `audience` field of the token request.
  http.auth.oauth2.resource: Gives the `resource` field of the token request.
  http.auth.oauth2.params: Maps names to further fields of the token request.
  http.auth.oauth2.client_auth: Says where the client's id and secret go. By default `basic` is tried, and then `body` if the server refuses the client.
  http.auth.oauth2.grant_type: Names the grant. The others belong in the settings' `connections`, which keep their tokens.

  python: Calls a sync or async function of the workspace, and gives its result, which must be JSON. Text is short for `call`.
  python.call: Names the function as `module:function`.
  python.args: Maps names to the function's keyword arguments.
  python.timeout: Limits how long one attempt may take. After that the function's process is killed.

  emit: Starts every flow that listens for an event, and gives `{sent, dropped}`. Text is short for `event`.
  emit.event: Names the event.
  emit.data: Gives the input of the runs that it starts. By default it is null.
  emit.each: Gives a list, and sends one message for each item, in place of `data`.
  emit.overflow: Says what happens past the limits `fan_out` and `hops`. With `drop` the rest are dropped, and with `fail` the step sends none and fails with `limit`.
  "* + overflow": Means the same as `overflow` inside the step's options. The step fails if either says `fail`.

  run_flow: Starts one flow by its name, and gives `{sent, dropped}`. Text is short for `flow`.
  run_flow.flow: Names the flow to start.
  run_flow.input: Gives the child's input. By default it is null.
  run_flow.each: Gives a list, and starts one child for each item, in place of `input`.
  run_flow.overflow: "Says what happens past the limits `fan_out` and `hops`. With `drop` the rest are dropped, and with `fail`, or under `wait: true`, the step sends none and fails with `limit`."
  run_flow.wait: Parks the run until its children have ended, and gives the child's output, or a list with `each`. A child that does not complete is the failure `child_failed`.
  run_flow.concurrency: Feeds the items of `each` to the flow this many at a time, free of `fan_out`, and ends when all have ended. Without `wait` the output is `{completed, failed, skipped}`.
  run_flow.identity: Gives an expression over `item`, and needs `concurrency`. An item is skipped if the child flow has accepted that identity within `retention.identities`.

  memory: Reads or changes a value that the flow keeps across its runs and versions. Give one of `get`, `set`, `add` and `delete`.
  memory.get: Names the key whose value the step gives.
  memory.set: Names the key to keep `value` under.
  memory.add: Names the key to add `value` to, atomically. The step gives the sum.
  memory.delete: Names the key to forget. The step gives what it held.
  memory.value: Gives the value, which `set` needs. For `add` it is 1 by default.
  memory.default: Stands in for a key that has no value. By default it is null for `get` and 0 for `add`.
  memory.ttl: Says how long the value is kept, which by default is for ever. With `add` it runs from the add that first gave one.

  lookup: Gives an entry of a mapping table. An absent key is the failure `unmapped`.
  lookup.map: Names the table.
  lookup.key: Gives the entry's key.

  store: Saves a device's reading.
  store.values: Maps names to the values that were read.
  store.device: Names the device. By default it is the one that started the run.
  store.at: Gives the time of the reading. By default it is when the message arrived.

  command: Puts a command for a device in a durable outbox, and gives `{id, device, expires_at}`.
  command.name: Says what the device is to do.
  command.device: Names the device. By default it is the one that started the run.
  command.data: Gives any value to send with the command. By default it is null.
  command.kind: Tells the device whether this is a command or a setting.
  command.topic: Gives the MQTT topic to publish on. By default it is `devices/DEVICE/commands`.
  command.ttl: Says how long the command may wait before it expires unsent. By default it is `5m`.

  timer: Sets, moves or cancels one of the flow's named timers, and gives `{name, fires_at, was_set}`.
  timer.name: Names the timer. A flow has one timer of each name.
  timer.after: "Says how long from now the timer fires. Give either this or `cancel: true`."
  timer.data: Gives the input of the run that the timer starts. By default it is null.
  timer.cancel: Cancels the timer, and a firing whose run has not started.
  timer.keep: Leaves a timer that is already set as it is.

  status: Publishes this text as the step's status, and gives `{status, previous, changed}`. A change starts the flows that have a `status` trigger for the step.

  notify: Writes to members' inboxes and emails them, and gives `{sent, skipped}`.
  notify.text: Gives the text to send. One that is too long fails the step with `msg_too_big`.
  notify.to: Gives a member's id, or a list of them. By default it goes to those who would hear of a failed run.
  approval: Asks people to decide, each by a link of their own, and parks the run until the first does. The output is `{choice, by, data, timed_out}`.
  approval.to: Gives a member's id or an email address, or a list of up to 100.
  approval.text: Gives the question, as plain text of up to 10,000 characters.
  approval.choices: Lists up to 20 choices, each of which is a button. By default they are `approve` and `reject`.
  approval.fields: Adds a form, as a JSON Schema with `properties`. What is entered becomes the output's `data`.
  approval.remind: Asks everyone again each time this long has passed, up to 20 times. By default nobody is reminded.
  approval.timeout: Ends the wait after this long, with `timed_out` set and no `choice`. By default there is no limit.

Settings:
  connections.auth.basic: Sends a user's name and password by HTTP basic authentication.
  connections.auth.basic.username: Gives the user's name, which cannot hold a colon.
  connections.auth.basic.password: Gives the password, as text or `secrets.NAME`. By default it is empty.
  connections.auth.oauth2: Sends an OAuth 2 token, which the host gets, keeps and renews.
  limits: Changes the guards' limits for every flow of the workspace.
  lock_limits: Lets a flow only tighten the limits. A deploy with a looser one is refused.
  overflow: Says what happens in a burst, unless a flow says otherwise. With `drop` the oldest waiting message becomes a dead letter, `reject` answers 429, and `wait` keeps them all.
  on_outage: Says whether calls to a server that is down `fail`, or `wait` until it is back, unless a flow says otherwise.
  durability: Says whether flows are `local` or `replicated`, unless a flow says otherwise. A change reaches them at the next deploy.
  public_url: Gives the address at which others reach this host, such as `https://flows.example.com`. Links in notices start with it, or by default with the listening address.

  engine: Tunes the workers that execute runs.
  engine.lease: Kills a worker that is silent for this long. Its runs go on elsewhere.
  engine.retry_delays: Lists the waits before a run is tried again after its first and second engine error.
  engine.solo_workers: Limits the processes for the functions of `python` steps, and likewise those for last attempts. A flow that has none gets one beyond this.
  engine.grace: Says how long a shutdown waits for calls to finish.

  retention: Says how long data is kept, and how large it may grow.
  retention.completed: Says how long completed runs are kept.
  retention.failed: Says how long failed, cancelled and dropped runs are kept.
  retention.readings: Says how long devices' readings are kept, from when they were stored.
  retention.identities: Says how long the ids that mark a repeated message are kept. With 0, every webhook message starts a run.
  retention.max_size: Limits the size of the data. Near it finished runs go early, and if none can go, input gets 503.

  mqtt: Connects the host to an MQTT 5 broker, for devices' messages and commands. Text is short for `url`.
  mqtt.url: Gives the broker as `mqtt://HOST` (port 1883) or `mqtts://HOST` (TLS, port 8883), with an optional port and no credentials.
  mqtt.username: Gives the user's name, as text or `secrets.NAME`.
  mqtt.password: Gives the password, as text or `secrets.NAME`. It needs `username`.
  mqtt.client_id: Names the session at the broker, which two hosts cannot share. The default is stable for a data folder.
  mqtt.ca_file: Gives the file of certificates to trust in place of the system's. Paths start at the workspace.
  mqtt.cert_file: Gives the file of a client certificate. Like `ca_file`, it needs an `mqtts://` URL.
  mqtt.key_file: Gives the file of that certificate's unencrypted key.

  egress: Limits where `http` steps may connect.
  egress.allow: Lists the hosts that may be called, each as a name, `*.name`, an address or a range, with an optional port. By default any host may be called, but a link-local address only if it is listed.

  members: Lists the people who use the workspace. If none is an owner or an admin, a member called `owner` is added.
  members.id: Names the member with letters, digits, `-`, `_` or `.`.
  members.role: Decides what the member may see and do.
  members.email: Gives the address that notices are emailed to.

  smtp: Names the mail server for notices and alerts. Without it no email is sent.
  smtp.host: Gives the server's name, with no scheme or port.
  smtp.port: Gives the server's port. By default it is 465 for implicit TLS, 587 if STARTTLS is required, and otherwise 25.
  smtp.username: Gives the user's name, as text or `secrets.NAME`. It needs `password`.
  smtp.password: Gives the password, as text or `secrets.NAME`. It is sent only over TLS.
  smtp.from: Gives the sender, as an address or `Name <address>`. By default it is `fuseway@localhost`.
  smtp.tls: Takes `implicit`, `starttls`, `false`, or `true` for implicit TLS on port 465 and STARTTLS on any other. By default it is `true` with credentials or on port 465 or 587, and otherwise STARTTLS is used if it is offered.

  chat: Posts alerts to an incoming webhook in the format of Slack and Mattermost. Text is short for `url`.
  chat.url: Gives the webhook's URL, as text or `secrets.NAME`.

  cluster: Joins this host to others through NATS JetStream. A change takes a restart.
  cluster.nats: Gives the URL of a NATS server, as `nats://HOST:PORT` or `tls://HOST:PORT`, or a list of them.
  cluster.host: Names this host, by default after the machine. `FUSEWAY_HOST` overrides it.
  cluster.workspace: Names the cluster. Hosts that give the same name form one.
  cluster.credentials: Signs in to NATS with `file`, with `token`, or with `user` and `password`. Text is short for `file`.
  cluster.credentials.file: Gives the path of a `.creds` file.
  cluster.credentials.user: Gives the user's name, as text or `secrets.NAME`.
  cluster.credentials.password: Gives the password, as text or `secrets.NAME`.
  cluster.credentials.token: Gives the token, as text or `secrets.NAME`.
  cluster.ca_file: Gives the file of certificates that NATS is checked against. By default the system's are used.
  cluster.replicas: Sets the number of copies of each stream and bucket. By default it is 3, or one on each server if there are fewer.
  cluster.on_partition: Says what a host does while it is cut off from the cluster. With `hold` it starts no run.
  cluster.cert_file: Names a PEM file with this host's client certificate, for a NATS server that asks for one.
  cluster.key_file: Names a PEM file with that certificate's key, if `cert_file` does not hold it.
  cluster.max_bytes: Limits the size of each stream and bucket when it is made. By default there is no limit, or a share of an account that requires one.
  cluster.failover_after: Says how long the home of a replicated flow may be silent before another host takes the flow over.
  cluster.unreachable_after: Says how long a host may be silent before the alert `host_unreachable` is raised, and its link may fail before `link_failing` is.

Suite:
  flow: Names the flow to test. By default it is the one in the file of the same name.
  description: Says what the tests are for. It has no effect on them.
  tests: Lists the tests, of which there must be at least one. Each gets a host of its own.
  tests.name: Names the test. `fuseway test -k TEXT` picks tests by it.
  tests.input: Gives the input of the first run. By default it is `{}`.
  tests.trigger: "Gives what the flow reads as `trigger`, such as `{kind: device, device: bed-1}`. By default it is `{kind: manual}`."
  tests.now: Gives the time at which the test starts. By default it is `2030-01-01T09:00:00Z`.
  tests.memory: Maps keys to what the flow's memory holds at the start.
  tests.maps: "Fills the mapping tables, as `{MAP: {KEY: VALUE}}`."
  tests.secrets: Maps names to secrets, with null for one that is unset. Any other is `secret-NAME`, and the environment is never read.
  tests.alone: Makes the workspace's other flows do nothing.
  tests.for: Says how much time passes. By default the test goes on until all is at rest.

  tests.replies: Lists the scripted replies, and a call takes the first that fits it and is not used up. A call with no reply fails the test, and so does a reply that is left over.
  tests.replies.step: Answers the step with this `id`. Give one of `step`, `http` and `python`.
  tests.replies.http: Answers a request such as `POST /orders/*`. The method is optional, and the rest is a pattern for the path or the URL.
  tests.replies.python: Answers calls of this `module:function`.
  tests.replies.status: Gives the status of an HTTP reply.
  tests.replies.headers: Maps names to the headers of an HTTP reply.
  tests.replies.body: Gives the body of an HTTP reply, which by default is empty. Any value but text is sent as JSON.
  tests.replies.result: Gives a function's result. With `step` it may also be the output of a `memory`, a `lookup`, an `approval`, a `run_flow` that waits or a `wait` for a signal.
  tests.replies.error: "Fails the call with a code such as `timeout`, a message, or `{code, message, retry}`. With `retry: true` the step may try again."
  tests.replies.real: Calls the function itself, with no timeout, or the plugin's own code, whose HTTP calls take scripted replies. What it does, it really does.
  tests.replies.after: Says how long the reply takes, in seconds or as a duration.
  tests.replies.times: Says how many calls it answers, as a number or `any`.

  tests.later: Lists further messages, and signals to the first run.
  tests.later.at: Says how long after the start it is sent, in seconds or as a duration.
  tests.later.input: Gives the message. By default it is `{}`.
  tests.later.trigger: Gives what the flow reads as `trigger`. By default the flow under test gets the test's own.
  tests.later.flow: Names the flow that gets the message. By default it is the flow under test.
  tests.later.signal: Names a signal to send to the first run, in place of a message.
  tests.later.data: Gives the signal's data.
  tests.later.times: Says how many times it is sent.

  tests.expect: Says what must be so at the end, which by default is that the first run completes. Values must be equal, except that `<any>` stands for any value.
  tests.expect.status: Gives the first run's status. By default it is `completed`, or `failed` if `error` is given.
  tests.expect.output: Gives the first run's output.
  tests.expect.error: Gives the first run's error, as a code, a message or a map of any of its keys.
  tests.expect.steps: Maps the `id` of a step to what must be so of the last time that it was reached.
  tests.expect.steps.status: Gives the step's status, which is `skipped` if it was never reached.
  tests.expect.steps.output: Gives the step's output.
  tests.expect.steps.error: Gives the step's error, as a code, a message or a map of any of its keys.
  tests.expect.steps.attempts: Gives the number of attempts that the step made.
  tests.expect.took: Gives the first run's duration, which is compared within 50 ms.
  tests.expect.calls: Gives the number of calls, or lists them all in order. Each may have `step` and `flow`; then `method`, `url`, `path`, `query`, `headers`, `save_to` and `json`, `form`, `body`, `bytes` or `multipart`; or `python` and `args`.
  tests.expect.messages: Gives the number of messages, or lists them all in order. Each may have `step` and `flow`; then `{emit, data}`, `{run_flow, input}`, `{command, device, data, kind, topic}`, `{publish, payload, qos, retain}`, `{store, device}`, `{approval, to, choices}` or `{notify, to}`.
  tests.expect.runs: Gives the number of runs of all flows, or lists them all in order. Each may have `flow`, `status`, `input`, `output` and `error`.
  tests.expect.paused: Lists the flows that are paused.
  tests.expect.alerts: Lists the kinds of alert that were raised.
  tests.expect.memory: Gives all of the flow's memory.
