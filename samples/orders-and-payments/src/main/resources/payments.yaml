spring:
  application:
    name: payments
