spring.modulith.events:
  jdbc.schema-initialization.enabled: true
  republish-outstanding-events-on-restart: true
reliable-amqp.topology.exchanges: [{name: shop}]
