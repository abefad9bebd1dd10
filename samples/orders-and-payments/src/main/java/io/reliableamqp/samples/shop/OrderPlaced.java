package io.reliableamqp.samples.shop;

/** From orders to payments. */
public record OrderPlaced(String orderId, long cents) {}
