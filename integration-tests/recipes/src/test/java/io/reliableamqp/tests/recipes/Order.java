package io.reliableamqp.tests.recipes;

record Order(String id) {}
