spring.application.name: order-service

reliable-amqp.scheduling.enabled: true
shop.pay-within: 30m

# The sample has no login, so it serves this machine only. Put Spring Security in front before you open it up.
server.address: 127.0.0.1

management:
  endpoints.web.exposure.include: health, metrics, reliableamqp
  endpoint:
    health.show-details: always
    reliableamqp:
      access: unrestricted
      show-errors: true
      show-headers: true
      show-payloads: true
