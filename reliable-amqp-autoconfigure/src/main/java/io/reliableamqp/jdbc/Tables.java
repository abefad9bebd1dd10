package io.reliableamqp.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.support.SetupException;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.springframework.core.io.ClassPathResource;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.BadSqlGrammarException;

/** The check of a table at start-up. */
final class Tables {
    private Tables() {}

    /** Makes sure that {@code reliable_<feature>} exists with these columns, or says what to run. */
    static void require(Database database, String feature, String columns) {
        String probe = "select " + columns + " from reliable_" + feature + " where 1 = 0";
        if (isReadable(database, probe)) {
            return;
        }
        ClassPathResource resource = database.dialect.schema(feature);
        String schema = read(resource);
        String why = "";
        if (database.createsTables) {
            try {
                database.apart(sql -> sql.batchUpdate(schema.strip().split(";")));
                return;
            } catch (DataAccessException e) {
                // Another instance may have been quicker.
                if (isReadable(database, probe)) {
                    return;
                }
                why = " Creating it failed: " + e.getMostSpecificCause().getMessage();
            }
        }
        throw new SetupException(
                "The table reliable_" + feature + " is missing, lacks a column, or may not be read." + why,
                (database.createsTables ? "Run" : "Set reliable-amqp.jdbc.initialize-schema to always, or run")
                        + " this (it is the resource " + resource.getPath() + "):\n\n" + schema);
    }

    private static boolean isReadable(Database database, String query) {
        try {
            database.apart(sql -> sql.queryForList(query));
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
