spring:
  application:
    name: payments
server:
  port: 8082
