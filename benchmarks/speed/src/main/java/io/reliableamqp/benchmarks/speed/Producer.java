package io.reliableamqp.benchmarks.speed;

import static java.util.concurrent.TimeUnit.MINUTES;

import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.function.ThrowingSupplier;

/** A contender's way to send. */
interface Producer {

    Future<?> DONE = CompletableFuture.completedFuture(null);

    String NEW_ORDERS_TABLE =
            "drop table if exists orders; create table orders (id bigserial primary key, customer text)";
    String INSERT_ORDER = "insert into orders (customer) values (?)";

    /** The future completes once the message is safe. */
    Future<?> send(Round.Route route, Object payload);

    /** Surrounds all that one thread sends. */
    default void onThread(Runnable sends) {
        sends.run();
    }

    /** Surrounds the sends of one database transaction. */
    default void inTransaction(Runnable sends) {
        throw new UnsupportedOperationException("This contender has no database");
    }

    /** Puts each transaction's sends after one business row. */
    static Producer withDatabase(ApplicationContext application, Producer producer) {
        JdbcTemplate jdbc = application.getBeanProvider(JdbcTemplate.class).getIfAvailable();
        if (jdbc == null) {
            return producer;
        }
        TransactionTemplate transactions = application.getBean(TransactionTemplate.class);
        jdbc.execute(NEW_ORDERS_TABLE);
        return new Producer() {
            @Override
            public Future<?> send(Round.Route route, Object payload) {
                return producer.send(route, payload);
            }

            @Override
            public void onThread(Runnable sends) {
                producer.onThread(sends);
            }

            @Override
            public void inTransaction(Runnable sends) {
                transactions.executeWithoutResult(status -> {
                    jdbc.update(INSERT_ORDER, "customer");
                    sends.run();
                });
            }
        };
    }

    static void await(Future<?> sent) {
        ThrowingSupplier.of(() -> Optional.ofNullable(sent.get(1, MINUTES))).get();
    }

    interface Factory {
        Producer start(Round round) throws Exception;
    }
}
