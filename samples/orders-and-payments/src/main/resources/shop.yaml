# What both services share. Each has a database of its own: H2 in memory, or PostgreSQL with the profile "postgres".
reliable-amqp:
  outbox:
    enabled: true
spring:
  sql:
    init:
      mode: always
      schema-locations: classpath:${spring.application.name}.sql
# The sample has no login, so it serves this machine only. Put Spring Security in front before you open it up.
server:
  address: 127.0.0.1
management:
  endpoints.web.exposure.include: health, reliableamqp
  endpoint.reliableamqp:
    access: unrestricted
    show-errors: true
    show-headers: true
    show-payloads: true
---
spring:
  config:
    activate:
      on-profile: postgres
  datasource:
    url: jdbc:postgresql://localhost/${spring.application.name}
reliable-amqp:
  jdbc:
    initialize-schema: always
