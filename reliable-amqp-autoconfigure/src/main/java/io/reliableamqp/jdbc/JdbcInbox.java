package io.reliableamqp.jdbc;

import io.reliableamqp.listen.Inbox;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.dao.TransientDataAccessException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.UnexpectedRollbackException;

/** The inbox as a table. Its primary key decides a race: the second insert waits for the first one's transaction. */
public final class JdbcInbox implements Inbox, AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(JdbcInbox.class);
    private static final String COLUMNS = "record_hash, listener_id, recorded_at";
    private static final int TRIES = 10;
    private static final int PURGE_BATCH = 500;
    private static final Duration PURGE_INTERVAL = Duration.ofMinutes(1);

    private final Database database;
    private final Duration retention;
    private final String insert;
    private final Scheduler purger = Scheduler.daemon("inbox");

    public JdbcInbox(Database database, Duration retention) {
        this.database = database;
        this.retention = retention;
        this.insert = database.dialect.insertIfAbsent.formatted("reliable_inbox (" + COLUMNS + ") values (?, ?, ?)");
        Tables.require(database, "inbox", COLUMNS);
        purger.execute(this::purge);
    }

    @Override
    public boolean runOnce(String listenerId, String key, Callable<Boolean> work) throws Exception {
        for (int tries = 1; ; tries++) {
            TransactionStatus status = database.transactions.getTransaction(TransactionDefinition.withDefaults());
            boolean recorded = false;
            boolean commit;
            try {
                recorded = record(listenerId, key);
                commit = recorded && work.call();
                if (commit && (status.isRollbackOnly() || database.hasAborted())) {
                    throw new UnexpectedRollbackException(
                            "The listener returned normally, but its transaction can only roll back: it was marked so, or a statement in it failed");
                }
            } catch (Exception | Error e) {
                rollBack(status, e);
                // Waiting for a twin can end in a lock timeout or a deadlock, which is not this message's failure.
                if (!recorded && e instanceof TransientDataAccessException && tries < TRIES) {
                    continue;
                }
                throw e;
            }
            if (commit) {
                database.transactions.commit(status);
            } else {
                database.transactions.rollback(status);
            }
            return recorded;
        }
    }

    private boolean record(String listenerId, String key) {
        byte[] hash = StoredForm.recordHash(listenerId, key);
        try {
            return database.joined.update(insert, hash, Text.cut(listenerId, 255), System.currentTimeMillis()) != 0;
        } catch (DuplicateKeyException e) {
            return false;
        }
    }

    private void rollBack(TransactionStatus status, Throwable cause) {
        try {
            database.transactions.rollback(status);
        } catch (RuntimeException e) {
            cause.addSuppressed(e);
        }
    }

    private void purge() {
        boolean more = false;
        try {
            more = database.apart(this::purgeBatch) == PURGE_BATCH;
        } catch (DataAccessException e) {
            log.warn("Could not purge reliable_inbox: {}", Text.oneLine(e.getMostSpecificCause()));
        } finally {
            purger.after(more ? Duration.ofMillis(10) : PURGE_INTERVAL, this::purge);
        }
    }

    private int purgeBatch(JdbcTemplate sql) {
        List<Object[]> expired = sql.query(
                "select record_hash from reliable_inbox" + database.dialect.using("reliable_inbox_age")
                        + " where recorded_at < ? order by recorded_at limit " + PURGE_BATCH
                        + " for update skip locked",
                (row, number) -> new Object[] {row.getBytes(1)},
                System.currentTimeMillis() - retention.toMillis());
        return sql.batchUpdate("delete from reliable_inbox where record_hash = ?", expired).length;
    }

    @Override
    public void close() {
        purger.close();
    }
}
