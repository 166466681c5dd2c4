# What ./run serves. It sets the variables that are read here.
listen: 127.0.0.1:${LINEGATE_PORT}
admin:
  listen: 127.0.0.1:${LINEGATE_ADMIN_PORT}
  key: ${LINEGATE_ADMIN_KEY}
data: ./data

# The gate's own node starts llama-server for each line, keeps it warm, and divides the cores between them.
node:
  engines:
    small: {line: B, llama: "${LINEGATE_MODEL}", context: 8192}
    stand-in: {line: C, llama: "${LINEGATE_MODEL}", context: 8192}

backends:
  local:
    line: B
    engine: small
    dialect: [openai, anthropic]
    price: {input: 0.02, output: 0.08}   # for a million tokens

  # The same small model plays the frontier model, so that the example needs no account.
  # For a real one, remove that engine and put these in its place:
  #   url: https://api.tokenfactory.nebius.com/v1
  #   key: ${NEBIUS_API_KEY}
  #   model: nvidia/nemotron-3-super-120b-a12b
  #   dialect: openai
  frontier:
    line: C
    engine: stand-in
    dialect: [openai, anthropic]
    price: {input: 0.30, output: 0.90}

# "model": "auto" goes to the route whose examples a prompt resembles. These examples are model-written.
routes:
  medical: {backend: local, examples: routes/medical.txt}
  finance: {backend: local, examples: routes/finance.txt}
  legal: {backend: local, examples: routes/legal.txt}
  code: {backend: local, examples: routes/code.txt}
  maths: {backend: local, examples: routes/maths.txt}
  unknown: {backend: frontier, examples: routes/unknown.txt}

# Line A answers these by itself, with no model.
templates:
  - ask: ["Where is order {id:number}?", "Track order {id:number}"]
    answer: "Follow order {id} at https://example.com/orders/{id}"

tenants:
  demo:
    credit: 25.00
    agents:
      first: {key: "${LINEGATE_KEY}"}
