# What both services share. Each has a database of its own: H2 in memory, or PostgreSQL with the profile "postgres".
reliable-amqp:
  outbox:
    enabled: true
spring:
  sql:
    init:
      mode: always
      schema-locations: classpath:${spring.application.name}.sql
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
