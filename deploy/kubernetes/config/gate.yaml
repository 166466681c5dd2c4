listen: 0.0.0.0:8080
admin: {listen: "0.0.0.0:8081", key: "${ADMIN_KEY}"}
nodes: {listen: "0.0.0.0:8082", key: "${NODE_KEY}"}
store: "${STORE_URL}"
data: /var/lib/linegate/data
threads: 2                # The pod's CPU request. Left out, there would be one for each core of the host.
timeouts: {drain: 100s}   # With the 10 s of preStop, inside the pod's grace period.
backends:
  chat:
    line: B
    engine: chat
    price: {input: 0.10, output: 0.40}
# Tenants and their keys are added through the admin API.
