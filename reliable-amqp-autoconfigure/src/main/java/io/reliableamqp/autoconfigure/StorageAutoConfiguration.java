package io.reliableamqp.autoconfigure;

import org.springframework.boot.autoconfigure.AutoConfiguration;

/** Wires the outbox and the inbox. */
@AutoConfiguration(after = ReliableAmqpAutoConfiguration.class)
public final class StorageAutoConfiguration {}
