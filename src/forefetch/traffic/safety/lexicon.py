"""More verbs and nouns of applications. They count in a route's fixed words, but in no title."""

from forefetch.traffic.safety.vocabulary import any_of

# Verbs that hardly ever name a page that only shows something.
COMMANDS = any_of(
    """abandon acknowledge ack allocate anonymi[sz]e append authori[sz]e blacklist checkin clean~up commence
    deauthori[sz]e decrement deduct demolish deprecate deregister deselect disallow disapprove disband discard
    disown dissolve doff duplicate emulate enqueue dequeue enrol escalate evict exclude expunge fave
    finali[sz]e fulfill? ignore increment initiali[sz]e initiate invalidate invoke log~in~as nudge obliterate
    overwrite poke postpone power~(?:off|on|cycle) quarantine reassign rebake recompute reconcile regrade
    relist remind reparent reprocess reschedule rescind resign restrict resync retract revalidate sanitize
    scrobble shortlist shut~down spawn terminate thumbs?~(?:up|down) truncate undelete unset upsert vouch
    whitelist wipe withdraw yank abonnieren abstimmen aktivieren ändern aendern bearbeiten bestätigen
    bestaetigen bestellen bewerten deaktivieren erstellen folgen hinzufügen hinzufuegen kündigen kuendigen
    leeren melden merken senden speichern stornieren wechseln abonner activer ajout(?:er)? annuler changer
    confirmer créer désactiver éditer effacer envoyer modifier publier retirer signaler suivre valider vider
    voter aceptar activar actualizar adicionar agregar alterar añadir apagar aprobar ativar cambiar cancelar
    confirmar crear criar curtir deletar denunciar desactivar editar enviar guardar modificar pagar publicar
    quitar remover renovar reportar salvar seguir suscribir(?:se)? vaciar votar acquista aggiungi annulla
    cambia cancella conferma invia modifica rimuovi salva segnala segui svuota vota aanpassen annuleren
    bevestig(?:en)? bewerk(?:en)? opslaan toevoegen verwijder volgen wijzig(?:en)? anuluj dodaj edytuj glosuj
    obserwuj potwierdź zapisz zg(?:l|ł)oś zmień ekle sil düzenle iptal lägg~till ta~bort radera slett? smazat
    pridat odebrat upravit hapus tambah dobavit udalit"""
)
# Verbs that act where they have an object, but may name a page too: /stop/7 is a bus stop.
OBJECT_VERBS = any_of(
    """adopt become choose collapse consume dispatch drain elevate expire fetch forget halt hibernate increase
    decrease insert kick nominate optimi[sz]e replace retire silence solve vacuum void wake warn comprar
    acheter kaufen reservar réserver quit prune notify gift interact allow apply bid borrow buy~now capture
    claim compare complete connect donate drop endorse expand export favou?rited finish forward freeze give
    heart hold install launch lend love mute order~now pause pledge thanks prioriti[sz]e push quiet raise
    recall recommend recover replay reserve resume return revive rotate sell snapshot spam split sponsor
    subscription swap take term tip touch trade upgrade volunteer"""
)
# Verbs that are nouns as often, and count only after an id or at the start of a name in code.
NOUN_LIKE_VERBS = any_of(
    """ask attempt back~up book call check click draft email enter force go keep load mail new order pick
    place preview put quick respond scan seed sign sort suggest try write"""
)
# Last words that make a name a noun: post_list.php, testReport.
VIEWS = any_of(
    """lists? listings? index view show display details? info history logs? reports? results? notes stats
    statistics summary overview count status guide policy terms faq help tips source requests issues items"""
)
THINGS = any_of(
    """access alerts? articles? attempts? books? bugs? carts? categor(?:y|ies) chapters? compare completion
    country culture data documents? events? feeds? folders? invoices? jobs? requests? listings? mode notes?
    permissions? pm poll projects? ratings? region reply reviews? roles? self stock tasks? tax tickets?
    tracking types? videos? votes? watch(?:list)? friend"""
)
# Places of one's own, or of a site's staff.
AREAS = any_of(
    """agent-panel backstage client~area customer~(?:area|portal|cent(?:er|re)) members?~area inline-mod
    mod~(?:queue|log|tools) (?:approval|review|moderation)~queue sidekiq resque staff-area user~prefs
    permissions webhooks invit(?:es|ations) enrol(?:l?ment)? registrations mine saved saves starred upvoted
    watched hidden unread blocked mutes todos purchases bookings pm
    (?:pw|pwd|pass)~(?:reset|change|recover)[a-z]* (?:forgot|lost)~(?:pw|pwd|pass) callback merkzettel
    merkliste wunschliste postfach bestellungen benutzerkonto anmeldung registrierung passwort identité
    commandes favoris espace~(?:client|membre|perso) écrire tableau-de-bord registro registrarse cadastro
    painel configuración configurações ajustes pedidos favoritos senha contraseña acceso registrati
    impostazioni preferiti ordini area~riservata registreren aanmelden wachtwoord(?:-vergeten)? instellingen
    logowanie rejestracja ustawienia ulubione (?:üye-)?girişi? logg?a?~inn? mina~sidor lk kabinet
    prihlaseni"""
)
MINE = any_of("my meine? mon mes mis? meus? minhas? mijn moje? mina")
# What pages of a thing show, besides plurals: /movie/7/cast.
ASPECTS = any_of(
    """about abstract activity amp annotate article author availability bio biography blame blog board body
    boxscore browse burndown calendar cast category changelog chapter chart citation cite code comment
    commit contact content context cover coverage crew data description detail diary diff discography
    discussion documentation episode event faq feedback file filmography following forum full fulltext
    gallery gantt graph guide history home html image index info information insight intro inventory issue
    item lineup list location log main manifest map media menu meta(?:data)? nutrition output overview page
    people photo picture playlist portfolio post preview price pricing print product profile program(?:me)?
    provenance ranking rating readme recap related report result review roadmap roster score season show
    similar source spec stock summary syllabus table tag team text thread thumbnail timeline timetable toc
    topic track trailer transcript tree trivia usage venue version video view weather wiki"""
)
