package io.reliableamqp.send;

import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.core.Ordered;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Holds a thread's sends until its read-write Spring transaction commits, or its transactional listener returns.
 *
 * <p>It hooks into the transaction manager. A synchronization registered at the send would miss sends made from other
 * hooks, and would run before JPA's flush.
 */
public final class HeldSends {

    private static final Store NO_STORE = (manager, parcels) -> parcels;

    @SuppressWarnings("ThreadLocalUsage") // One per application context, like its transaction managers.
    private final ThreadLocal<@Nullable Transaction> transaction = new ThreadLocal<>();

    @SuppressWarnings("ThreadLocalUsage")
    private final ThreadLocal<@Nullable List<PreparedSend>> listener = new ThreadLocal<>();

    private volatile Supplier<Store> store = () -> NO_STORE;

    /** Keeps messages in the transaction that is about to commit. */
    public interface Store {

        /** Returns the parcels that it did not take. */
        List<PreparedSend> keep(Object transactionManager, List<PreparedSend> parcels);

        /** A transaction in which it took some has ended. */
        default void released() {}
    }

    /** The store is asked for only when a transaction has sends, so it may be created late. */
    public void keepIn(Supplier<Store> store) {
        this.store = store;
    }

    /** The manager of the transaction that holds this thread's sends, if any does. */
    public @Nullable Object holdingManager() {
        Transaction current = transaction.get();
        return current == null ? null : current.manager;
    }

    boolean isHolding() {
        return transaction.get() != null || listener.get() != null;
    }

    /** Returns false if nothing on this thread holds sends, and the caller must send it now. */
    boolean hold(PreparedSend parcel) {
        Transaction current = transaction.get();
        List<PreparedSend> ofListener = listener.get();
        List<PreparedSend> held = current != null ? current.parcels : ofListener;
        return held != null && held.add(ofListener != null ? parcel.onTransactionalChannel() : parcel);
    }

    /** Runs a transactional listener's method, and commits its sends if it returns normally. */
    public <T extends @Nullable Object> T committingSendsOf(Callable<T> method) throws Exception {
        List<PreparedSend> held = new ArrayList<>();
        listener.set(held);
        T result;
        try {
            result = method.call();
        } finally {
            listener.remove();
        }
        PreparedSend.sendAll(held);
        return result;
    }

    public void attachTo(ConfigurableTransactionManager manager) {
        manager.addListener(new TransactionExecutionListener() {
            @Override
            public void afterBegin(TransactionExecution execution, @Nullable Throwable failure) {
                if (failure == null
                        && execution.isNewTransaction()
                        && !execution.isReadOnly()
                        && TransactionSynchronizationManager.isSynchronizationActive()) {
                    Transaction begun = new Transaction(manager, execution);
                    TransactionSynchronizationManager.registerSynchronization(begun);
                    transaction.set(begun);
                }
            }

            @Override
            public void beforeCommit(TransactionExecution execution) {
                Transaction current = transaction.get();
                if (current != null && current.execution.equals(execution) && !current.doomed) {
                    current.commit();
                }
            }
        });
    }

    private final class Transaction implements TransactionSynchronization {

        private final Object manager;
        private final TransactionExecution execution;
        private final List<PreparedSend> parcels = new ArrayList<>();
        private final IdentityHashMap<Object, Integer> savepoints = new IdentityHashMap<>();
        private boolean doomed;
        private boolean committing;
        private boolean stored;

        Transaction(Object manager, TransactionExecution execution) {
            this.manager = manager;
            this.execution = execution;
        }

        /** JPA's manager starts to commit a rollback-only transaction, and then fails by itself. */
        @Override
        public void beforeCommit(boolean readOnly) {
            doomed = execution.isRollbackOnly();
        }

        void commit() {
            // A constraint violation must come before the sends, and an entity callback may still add one.
            if (execution instanceof TransactionStatus status) {
                status.flush();
            }
            committing = true;
            transaction.remove();
            if (parcels.isEmpty()) {
                return;
            }
            if (execution.isRollbackOnly()) {
                // Spring would commit the data anyway, and would not roll back for an UnexpectedRollbackException.
                throw new IllegalStateException(
                        "The transaction was marked rollback-only during its commit, so it and its sends are undone");
            }
            List<PreparedSend> rest = store.get().keep(manager, parcels);
            stored = rest.size() < parcels.size();
            List<PreparedSend> ofListener = listener.get();
            if (ofListener != null) {
                ofListener.addAll(rest);
            } else {
                PreparedSend.sendAll(rest);
            }
        }

        /** First, so that what other hooks send after a rollback is not held for a commit that never comes. */
        @Override
        public int getOrder() {
            return Ordered.HIGHEST_PRECEDENCE;
        }

        @Override
        public void afterCompletion(int status) {
            transaction.remove();
            if (stored) {
                store.get().released();
            }
        }

        @Override
        public void suspend() {
            transaction.remove();
        }

        /** A hook may suspend it after the commit, and what that hook sends next must not be held. */
        @Override
        public void resume() {
            if (!committing) {
                transaction.set(this);
            }
        }

        @Override
        public void savepoint(Object savepoint) {
            savepoints.put(savepoint, parcels.size());
        }

        @Override
        public void savepointRollback(Object savepoint) {
            int kept = Math.min(savepoints.getOrDefault(savepoint, parcels.size()), parcels.size());
            parcels.subList(kept, parcels.size()).clear();
        }
    }
}
