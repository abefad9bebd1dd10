reliable-amqp:
  listener:
    retry-delays: [1m]   # one retry queue, where the default has three
    max-attempts: 6
