package io.reliableamqp.samples.shop;

/** From payments to orders. */
public record PaymentTaken(String orderId) {}
