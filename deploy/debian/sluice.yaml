# Every key is in /usr/share/doc/sluice/reference/configuration.md. Saving this file reloads it.
# Anyone on this machine can read it: put secrets in sluice.env, and name them here as variables.

# Only this machine can call. Another address is refused until there are teams.
listen: 127.0.0.1:4100
admin:
  # Likewise, until there are tokens. Without them, every local user is an operator.
  listen: 127.0.0.1:4101
  # tokens:
  #   - {name: oncall, role: operator, token: "${OPS_TOKEN}"}

# The only place where the service may write.
data_dir: /var/lib/sluice

models:
  default: # the name that clients send
    backends: [http://127.0.0.1:8000]

# teams:
#   support:
#     keys: ["${SUPPORT_KEY}"]
