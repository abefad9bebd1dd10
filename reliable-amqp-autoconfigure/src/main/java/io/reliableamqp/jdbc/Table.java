package io.reliableamqp.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.support.SetupException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.function.Consumer;
import java.util.function.Function;
import org.springframework.core.io.ClassPathResource;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.BadSqlGrammarException;
import org.springframework.jdbc.core.JdbcTemplate;

/** A table that was found at start-up. Its name may include a schema. */
record Table(Database database, String name) {

    /** Makes sure that the outbox's or the inbox's table exists with these columns, or says what to run. */
    static Table require(Database database, String feature, String columns) {
        return require(database, feature, columns, database::inOwnTransaction);
    }

    /** @param transactions runs work in the database that must have the table */
    static Table require(
            Database database, String feature, String columns, Consumer<Function<JdbcTemplate, ?>> transactions) {
        Table table = new Table(database, database.tablePrefix + feature);
        if (table.isReadable(columns, transactions)) {
            return table;
        }
        ClassPathResource resource = database.dialect.schema(feature);
        String statements = read(resource)
                .replaceAll("(table|on) reliable_" + feature, "$1 " + table.name)
                .replace("index reliable_" + feature, "index " + table.nameWithoutSchema());
        String why = "";
        if (database.createsTables) {
            try {
                transactions.accept(sql -> sql.batchUpdate(statements.strip().split(";")));
                return table;
            } catch (DataAccessException e) {
                // Another instance may have been quicker.
                if (table.isReadable(columns, transactions)) {
                    return table;
                }
                why = " Creating it failed: " + e.getMostSpecificCause().getMessage();
            }
        }
        throw new SetupException(
                "The table " + table.name + " is missing, lacks a column, or may not be read." + why,
                (database.createsTables ? "Run" : "Set reliable-amqp.jdbc.initialize-schema to always, or run")
                        + " this (from the resource " + resource.getPath() + "):\n\n" + statements);
    }

    /** The same table for every connection, also for one that the application has switched to a tenant's schema. */
    Table withSchema() {
        if (name.contains(".")) {
            return this;
        }
        String schema =
                database.inOwnTransaction(sql -> sql.queryForObject(database.dialect.schemaOf(name), String.class));
        return new Table(database, schema + "." + name);
    }

    /** For the index that is named after the table with this suffix. */
    String indexHint(String suffix) {
        return database.dialect.indexHint(nameWithoutSchema() + "_" + suffix);
    }

    private String nameWithoutSchema() {
        return name.substring(name.lastIndexOf('.') + 1);
    }

    private boolean isReadable(String columns, Consumer<Function<JdbcTemplate, ?>> transactions) {
        try {
            transactions.accept(sql -> sql.queryForList("select " + columns + " from " + name + " where 1 = 0"));
            return true;
        } catch (BadSqlGrammarException e) {
            return false;
        }
    }

    private static String read(ClassPathResource resource) {
        try {
            return resource.getContentAsString(UTF_8);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
