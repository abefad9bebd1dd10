package io.reliableamqp.jdbc;

/** Internal. When a missing table is created. */
public enum InitializeSchema {
    ALWAYS,
    EMBEDDED,
    NEVER;

    boolean appliesTo(Dialect dialect) {
        return this == ALWAYS || (this == EMBEDDED && dialect == Dialect.H2);
    }
}
