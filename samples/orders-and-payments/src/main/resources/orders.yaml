spring:
  application:
    name: orders
customers:
  orders: 20
  pause: 500ms
server:
  port: 8081
