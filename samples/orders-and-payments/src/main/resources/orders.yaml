spring:
  application:
    name: orders
customers:
  orders: 20
  pause: 500ms
