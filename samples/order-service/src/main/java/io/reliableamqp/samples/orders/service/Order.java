package io.reliableamqp.samples.orders.service;

public record Order(String id, String article, int quantity) {}
