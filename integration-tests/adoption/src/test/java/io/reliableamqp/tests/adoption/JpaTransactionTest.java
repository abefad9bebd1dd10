package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.tests.support.App;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.Id;
import jakarta.persistence.PostPersist;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.springframework.dao.DataIntegrityViolationException;
import org.springframework.orm.jpa.SharedEntityManagerCreator;

class JpaTransactionTest extends HeldSendsContract {

    @AutoClose
    private static final App APP = startOnDatabase("without-repositories");

    @Entity(name = "jpa_note")
    static class Note {
        @Id
        String id = unique("id");

        String name;

        transient Runnable whenWritten;

        @PostPersist
        void written() {
            whenWritten.run();
        }
    }

    @Override
    App application() {
        return APP;
    }

    @Override
    String table() {
        return "jpa_note";
    }

    @Override
    void insert(String name) {
        persist(name, () -> {});
    }

    private void persist(String name, Runnable whenWritten) {
        Note note = new Note();
        note.name = name;
        note.whenWritten = whenWritten;
        SharedEntityManagerCreator.createSharedEntityManager(APP.bean(EntityManagerFactory.class))
                .persist(note);
    }

    @Test
    void aConstraintViolationAtFlushSendsNothing() {
        commit(() -> insert(queue));

        assertThatThrownBy(() -> commit(() -> {
                    insert(queue);
                    send("dropped");
                }))
                .isInstanceOf(DataIntegrityViolationException.class);
        send("next");

        assertThat(bodies(queue)).containsExactly("next");
        assertThat(rows()).isOne();
    }

    @Test
    void aSendFromAnEntityCallbackAtFlushArrives() {
        commit(() -> persist(queue, () -> send("callback")));

        assertThat(bodies(queue)).containsExactly("callback");
    }
}
