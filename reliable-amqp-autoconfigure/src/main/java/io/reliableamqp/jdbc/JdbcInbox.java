package io.reliableamqp.jdbc;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.handler.Inbox;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.dao.TransientDataAccessException;
import org.springframework.jdbc.BadSqlGrammarException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.support.SqlArrayValue;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionException;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.UnexpectedRollbackException;

/** Internal. The inbox as a table. Of two instances with one key, the second's insert waits for the first's transaction. */
public final class JdbcInbox implements AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(JdbcInbox.class);
    private static final String COLUMNS = "record_hash, listener_id, recorded_at";
    private static final int MAX_TRIES = 10;
    private static final long LONGEST_TRANSACTION = Duration.ofMinutes(30).toMillis();
    private static final int PURGE_BATCH = 500;
    private static final Duration PURGE_INTERVAL = Duration.ofMinutes(1);
    private static final Pattern WITH_ORIGIN = Pattern.compile("(?s).*@([0-9a-v]{" + Origin.TAG_LENGTH + "})");
    private static final int MAX_ID_BYTES = 255 - 1 - Origin.TAG_LENGTH;

    /**
     * The age at which any service may delete a record, and so a stored format. One that keeps its records longer dates
     * them ahead, and one that keeps them for less deletes its own sooner.
     */
    private static final long COMMON_RETENTION = Duration.ofDays(7).toMillis();

    /** Each purge has room for many more rows than this many messages add. */
    private static final int MESSAGES_PER_TENANTS_PURGE = 50;

    /** What the application says about its tenants. */
    public enum Tenants {
        UNKNOWN,
        /** Classes that we do not know choose none. */
        NONE,
        /** The tenant is chosen before our transaction begins. */
        FROM_INTERCEPTOR
    }

    private final Database database;
    private final Tenants tenants;
    private final Table table;

    private final long retention;
    private final boolean purges;
    private final Set<String> ownRecords = new CopyOnWriteArraySet<>();
    /** So that a purge of our records does not read a neighbour's again. What it misses goes with theirs. */
    private final AtomicLong purgedUpTo = new AtomicLong();

    private final String insert;
    private final String insertMany;
    private final Scheduler purger = Scheduler.daemon("inbox");

    public JdbcInbox(Database database, Duration retention, boolean purges, Tenants tenants) {
        this.database = database;
        this.retention = retention.toMillis();
        this.purges = purges;
        this.tenants = tenants;
        if (tenants != Tenants.FROM_INTERCEPTOR) {
            refuseTenants();
        }
        this.table = Table.require(database, "inbox", COLUMNS);
        this.insert = database.dialect.insertIfAbsent(table.name() + " (" + COLUMNS + ") values (?, ?, ?)");
        this.insertMany =
                database.dialect.insertIfAbsent(table.name() + " (" + COLUMNS + ") select unnest(?::bytea[]), ?, ?")
                        + " returning record_hash";
    }

    /** The inbox of a listener. Purging begins with the first, since it must know which records are ours. */
    public synchronized Inbox of(Origin origin) {
        if (ownRecords.add(origin.ownRecords())) {
            purgedUpTo.set(0);
            if (ownRecords.size() == 1 && purges) {
                purger.execute(this::purge);
            }
        }
        return (name, keys, work) -> runOnce(name, origin, keys, work);
    }

    private void refuseTenants() {
        refuseRouting();
        if (database.hasHibernateTenants()) {
            throw tenantsRefused("Hibernate is set up for tenants");
        }
        Class<?> unknown =
                tenants == Tenants.NONE ? null : database.unknownClass().orElse(null);
        if (unknown != null) {
            throw refusal(
                    "the primary database is reached through " + unknown.getName() + ", which may choose a tenant",
                    "If it never chooses a tenant's database or schema, set reliable-amqp.jdbc.single-tenant to true.");
        }
    }

    public static SetupException tenantsRefused(String finding) {
        return refusal(finding, "If the other databases are replicas, make them or their pools read-only.");
    }

    private static SetupException refusal(String finding, String ifMistaken) {
        return new SetupException(
                "A listener is idempotent, and " + finding + ". The inbox's transaction begins before the method can"
                        + " choose a tenant, so every tenant's data would be written as the default tenant's.",
                ifMistaken + " With tenants, choose the tenant in a ListenerInterceptor, and set"
                        + " reliable-amqp.jdbc.tenant-from-interceptor to true.");
    }

    private void refuseRouting() {
        if (tenants != Tenants.FROM_INTERCEPTOR && database.routesToTenants()) {
            throw tenantsRefused("the primary DataSource routes between several databases");
        }
    }

    public boolean servesTenants() {
        return tenants == Tenants.FROM_INTERCEPTOR;
    }

    private boolean runOnce(String inboxName, Origin origin, List<Inbox.Key> keys, Inbox.Work work) throws Exception {
        refuseRouting();
        // Nothing lists the tenants, so each database is purged by its own messages.
        if (purges
                && tenants == Tenants.FROM_INTERCEPTOR
                && ThreadLocalRandom.current().nextInt(MESSAGES_PER_TENANTS_PURGE) == 0) {
            purgeTenant();
        }
        for (int tries = 1; ; tries++) {
            TransactionStatus status = database.transactions.getTransaction(TransactionDefinition.withDefaults());
            boolean recorded = false;
            boolean commit;
            try {
                BitSet fresh = record(inboxName, origin, servesTenants() ? ofTenant(keys) : keys);
                recorded = !fresh.isEmpty();
                commit = recorded && work.on(fresh);
                // A router may gain a tenant at any time, also from the method itself.
                refuseRouting();
                if (commit && (status.isRollbackOnly() || database.hasAborted())) {
                    throw new UnexpectedRollbackException(
                            "The listener returned normally, but its transaction can only roll back: it was marked so, or a statement in it failed");
                }
            } catch (Exception | Error e) {
                rollBack(status, e);
                // Waiting for a duplicate's transaction can end in a lock timeout or a deadlock, which is not this
                // message's failure.
                if (!recorded && e instanceof TransientDataAccessException && tries < MAX_TRIES) {
                    continue;
                }
                if (!recorded
                        && e instanceof BadSqlGrammarException
                        && tenants == Tenants.FROM_INTERCEPTOR
                        && tries == 1) {
                    // This may be the tenant's first message.
                    Table.require(database, "inbox", COLUMNS, database::inTenantsTransaction);
                    continue;
                }
                throw e;
            }
            // A duplicate must not doom a transaction that an interceptor has begun.
            if (commit || (!recorded && !status.isNewTransaction())) {
                database.transactions.commit(status);
            } else {
                database.transactions.rollback(status);
            }
            return recorded;
        }
    }

    /** Hibernate's tenants may share their tables, ours too, and one's order 7 is no duplicate of another's. */
    private List<Inbox.Key> ofTenant(List<Inbox.Key> keys) {
        Object tenant = database.hibernateTenant();
        return tenant == null
                ? keys
                : keys.stream()
                        .map(key ->
                                new Inbox.Key(tenant + "\0" + key.text(), requireNonNullElse(key.former(), key.text())))
                        .toList();
    }

    /** Returns the positions of the keys that this service has not recorded before. */
    private BitSet record(String inboxName, Origin origin, List<Inbox.Key> keys) {
        String writer = Text.cut(inboxName, MAX_ID_BYTES) + "@" + origin.tag();
        // All take their locks in this order, so two batches with the same keys do not deadlock.
        SortedMap<byte[], Integer> positions = new TreeMap<>(Arrays::compareUnsigned);
        for (int i = 0; i < keys.size(); i++) {
            positions.putIfAbsent(StoredForm.recordHash(inboxName, keys.get(i).text()), i);
        }
        // Every wait comes before the first read, which on MySQL fixes what the transaction sees.
        Set<byte[]> inserted = insertAll(positions.keySet(), writer);
        BitSet fresh = new BitSet();
        positions.forEach((hash, position) -> {
            Inbox.Key key = keys.get(position);
            boolean recorded = inserted.contains(hash) || recordBesideAnother(inboxName, origin, key, hash, writer);
            fresh.set(position, recorded && !hasFormerRecord(inboxName, key));
        });
        return fresh;
    }

    /** For a hash that the table has. Returns false if this service has recorded the key before. */
    private boolean recordBesideAnother(String inboxName, Origin origin, Inbox.Key key, byte[] hash, String writer) {
        List<String> existing = writersOf(hash);
        if (existing.isEmpty()) {
            // It has been purged since the insert.
            return insert(hash, writer);
        }
        Matcher earlier = WITH_ORIGIN.matcher(String.valueOf(existing.get(0)));
        if (earlier.matches() ? origin.owns(earlier.group(1)) : key.former() == null) {
            return false;
        }
        // The record may be another service's or another key's, so ours gets a second one. That is found only
        // through the first, which must therefore be kept as long, however soon its writer would delete it.
        long until = System.currentTimeMillis() + retention;
        database.joined.update(
                "update " + table.name() + " set recorded_at = ? where record_hash = ? and recorded_at < ?",
                until,
                hash,
                until);
        return insert(
                StoredForm.recordHash(
                        inboxName + "@" + origin.virtualHostHash() + origin.applicationHash(), key.text()),
                writer);
    }

    /** Only a record with no origin counts: in any other, 31 is that text, and not the hexadecimal form of 1. */
    private boolean hasFormerRecord(String inboxName, Inbox.Key key) {
        return key.former() != null
                && writersOf(StoredForm.recordHash(inboxName, key.former())).stream()
                        .anyMatch(writer -> !WITH_ORIGIN.matcher(writer).matches());
    }

    private List<String> writersOf(byte[] hash) {
        return database.joined.query(
                "select listener_id from " + table.name() + " where record_hash = ?",
                (row, number) -> row.getString(1),
                (Object) hash);
    }

    /** Inserts in the order given, and returns those that were absent. */
    private Set<byte[]> insertAll(Set<byte[]> hashes, String writer) {
        Set<byte[]> inserted = new TreeSet<>(Arrays::compareUnsigned);
        if (database.dialect == Dialect.POSTGRESQL && hashes.size() > 1) {
            inserted.addAll(database.joined.query(
                    insertMany,
                    (row, number) -> row.getBytes(1),
                    new SqlArrayValue("bytea", (Object[]) hashes.toArray(byte[][]::new)),
                    writer,
                    dateOfRecord()));
        } else {
            // The others do not say which rows of one statement they left out.
            hashes.stream().filter(hash -> insert(hash, writer)).forEach(inserted::add);
        }
        return inserted;
    }

    private boolean insert(byte[] hash, String writer) {
        try {
            return database.joined.update(insert, hash, writer, dateOfRecord()) != 0;
        } catch (DuplicateKeyException e) {
            return false;
        }
    }

    private long dateOfRecord() {
        return System.currentTimeMillis() + Math.max(0, retention - COMMON_RETENTION);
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
            more = database.inOwnTransaction(sql -> purgeBatch(sql, purgedUpTo)) == PURGE_BATCH;
        } catch (DataAccessException e) {
            log.warn("Could not purge {}: {}", table.name(), Text.oneLine(e.getMostSpecificCause()));
        } finally {
            purger.after(more ? Duration.ofMillis(10) : PURGE_INTERVAL, this::purge);
        }
    }

    private void purgeTenant() {
        try {
            database.inTenantsTransaction(sql -> purgeBatch(sql, new AtomicLong()));
        } catch (BadSqlGrammarException noTableYet) {
            // Recording the key creates it, or says what is missing.
        } catch (DataAccessException | TransactionException e) {
            log.warn("Could not purge a tenant's {}: {}", table.name(), Text.oneLine(e.getMostSpecificCause()));
        }
    }

    private int purgeBatch(JdbcTemplate sql, AtomicLong ownFrom) {
        long now = System.currentTimeMillis();
        // A record that is not ours may be of format 1, which is not dated ahead.
        int purged = delete(sql, "recorded_at < ?", now - Math.max(retention, COMMON_RETENTION))
                .size();
        if (retention == COMMON_RETENTION || purged == PURGE_BATCH) {
            return purged;
        }
        long until = now - Math.min(retention, COMMON_RETENTION);
        long from = ownFrom.get();
        List<Long> dates = delete(
                sql, "recorded_at >= ? and recorded_at < ? and (" + String.join(" or ", ownRecords) + ")", from, until);
        ownFrom.compareAndSet(
                from, dates.size() == PURGE_BATCH ? dates.get(PURGE_BATCH - 1) : until - LONGEST_TRANSACTION);
        return dates.size();
    }

    /** Returns the dates of the batch that it has deleted, in order. */
    private List<Long> delete(JdbcTemplate sql, String condition, Object... bounds) {
        List<Object[]> hashes = new ArrayList<>();
        List<Long> dates = sql.query(
                "select record_hash, recorded_at from " + table.name() + table.indexHint("age") + " where " + condition
                        + " order by recorded_at limit " + PURGE_BATCH + " for update skip locked",
                (row, number) -> {
                    hashes.add(new Object[] {row.getBytes(1)});
                    return row.getLong(2);
                },
                bounds);
        sql.batchUpdate("delete from " + table.name() + " where record_hash = ?", hashes);
        return dates;
    }

    @Override
    public void close() {
        purger.close();
    }
}
