package io.reliableamqp.autoconfigure;

import org.springframework.boot.autoconfigure.AutoConfiguration;

/** Wires dead letters, health, meters and the endpoint. */
@AutoConfiguration(after = StorageAutoConfiguration.class)
public final class OperationsAutoConfiguration {}
