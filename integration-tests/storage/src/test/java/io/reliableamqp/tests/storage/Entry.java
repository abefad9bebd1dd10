package io.reliableamqp.tests.storage;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;

/** A business row. */
@Entity
class Entry {

    @Id
    String id;

    String text;

    Entry() {}

    Entry(String id, String text) {
        this.id = id;
        this.text = text;
    }
}
