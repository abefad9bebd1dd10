server.address: 127.0.0.1
management:
  endpoints.web.exposure.include: health, reliableamqp
  endpoint.health.show-details: always
  endpoint.reliableamqp.show-payloads: true
