package io.reliableamqp.tests.storage;

import io.reliableamqp.Outbox;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.util.UUID;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.autoconfigure.AutoConfigurationPackage;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.orm.jpa.SharedEntityManagerCreator;
import org.springframework.transaction.support.TransactionTemplate;

/** The application's code: it saves with JPA if it has that, and otherwise with JDBC. */
@AutoConfigurationPackage // JPA looks for entities there.
final class Shop {

    final ConfigurableApplicationContext context;
    final TransactionTemplate transactions;
    final RabbitTemplate rabbit;

    private final JdbcTemplate jdbc;
    private final EntityManager entities;
    private final String queue;

    Shop(
            ConfigurableApplicationContext context,
            TransactionTemplate transactions,
            RabbitTemplate rabbit,
            JdbcTemplate jdbc) {
        this.context = context;
        this.transactions = transactions;
        this.rabbit = rabbit;
        this.jdbc = jdbc;
        EntityManagerFactory factory =
                context.getBeanProvider(EntityManagerFactory.class).getIfAvailable();
        this.entities = factory == null ? null : SharedEntityManagerCreator.createSharedEntityManager(factory);
        this.queue = context.getEnvironment().getProperty("q");
    }

    Outbox outbox() {
        return context.getBean(Outbox.class);
    }

    void commit(Runnable work) {
        transactions.executeWithoutResult(status -> work.run());
    }

    void save(String text) {
        save(UUID.randomUUID().toString(), text);
    }

    void save(String id, String text) {
        if (entities != null) {
            entities.persist(new Entry(id, text));
        } else {
            jdbc.update("insert into entry (id, text) values (?, ?)", id, text);
        }
    }

    /** To the site's queue. What comes before a colon is the message's key. */
    void send(String text) {
        send("", queue, text);
    }

    void send(String exchange, String routingKey, String text) {
        rabbit.convertAndSend(exchange, routingKey, text, message -> {
            if (text.contains(":")) {
                message.getMessageProperties().setHeader("reliable-key", text.substring(0, text.indexOf(':')));
            }
            return message;
        });
    }

    /** One transaction with one row and one message. */
    void order(String text) {
        commit(() -> {
            save(text);
            send(text);
        });
    }
}
