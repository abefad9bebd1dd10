spring.application.name: shop
reliable-amqp.scheduling.enabled: true
